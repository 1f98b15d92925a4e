<!-- Every kind of geom, texture and light. The near plane cuts one box open, and the far plane cuts the floor. -->
<mujoco>
  <statistic extent="1"/><visual><map znear="0.35" zfar="2.2" haze="0"/></visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".2 .4 .9" rgb2="1 .9 .7" width="64" height="384"/>
    <texture name="squares" type="2d" builtin="checker" rgb1="1 1 1" rgb2=".3 .2 .2" width="128" height="128"/>
    <texture name="faces" type="cube" builtin="checker" rgb1="1 .9 .2" rgb2=".2 .4 1" width="128" height="768"/>
    <texture name="ramp" type="cube" builtin="gradient" rgb1="1 .1 .1" rgb2=".1 1 .1" width="64" height="384"/>
    <material name="floor" texture="squares" texrepeat="3 2" texuniform="true" specular="0"/>
    <material name="tiles" texture="squares" texrepeat="2 1" specular="0"/>
    <material name="mapped" texture="squares" specular="0"/>
    <material name="dice" texture="faces" specular="0"/>
    <material name="ramp" texture="ramp" specular="0"/>
    <material name="glow" rgba=".2 .8 .3 1" emission=".4" specular=".8" shininess=".2"/>
    <mesh name="ring" builtin="supertorus" params="16 .35 1 1" scale=".08 .08 .08"/>
    <mesh name="tent" vertex="0 0 0 .2 0 0 0 .2 0 0 0 .2" face="0 2 1 0 1 3 0 3 2 1 2 3" texcoord="0 0 1 0 0 1 1 1"/>
    <hfield name="hills" nrow="3" ncol="3" size=".1 .1 .04 .01" elevation="0 0 0 0 1 0 0 0 0"/>
  </asset>
  <worldbody>
    <light directional="true" dir=".3 .4 -1" diffuse=".3 .3 .2"/>
    <light pos="0 -.5 3" dir="0 .1 -1" cutoff="80" exponent="2" attenuation="1 .1 0" diffuse=".2 .2 .4"/>
    <camera pos="0 -1 .45" xyaxes="1 .05 .04 0 .3 1" resolution="320 240" sensorsize="3.2 2.4"
            focalpixel="300 330" principalpixel="17 -11"/>
    <geom type="plane" size="3 3 .1" material="floor"/>
    <geom type="box" size=".06 .08 .05" pos="-.3 0 .1" euler="10 20 30" material="dice"/>
    <geom type="box" size=".08 .06 .01" pos=".05 -.3 .06" euler="10 0 20" material="tiles"/>
    <geom type="box" size=".02 .1 .02" pos="-.13 -.62 .27" rgba=".9 .5 .1 1"/>
    <geom type="sphere" size=".08" pos="-.1 0 .1" material="glow"/>
    <geom type="ellipsoid" size=".05 .08 .11" pos=".1 .2 .3" euler="30 0 40" material="ramp"/>
    <geom type="cylinder" size=".05 .08" pos=".3 .1 .1" euler="40 10 0" rgba=".8 .2 .2 1"/>
    <geom type="mesh" mesh="tent" pos="-.2 .5 .35" euler="0 0 -130" material="mapped"/>
    <geom type="hfield" hfield="hills" pos=".3 -.2 .012"/>
    <geom type="sphere" size=".3" group="3"/>
    <geom type="sphere" size=".3" rgba="1 1 1 0"/>
    <body pos="0 0 .3">
      <joint type="hinge" axis="1 1 0"/><joint type="slide" axis="1 0 0"/>
      <geom type="capsule" size=".03 .07" rgba=".2 .3 .9 1"/>
      <geom type="mesh" mesh="ring" pos="-.2 0 0" euler="60 0 0" rgba=".9 .9 .2 1"/>
    </body>
  </worldbody>
</mujoco>
