<!-- The origin is on the floor below the robot, z up. The camera looks along +x. -->
<mujoco model="kuka_cube">
  <option timestep="0.01" integrator="implicitfast" cone="elliptic" impratio="5" iterations="10" tolerance="1e-6"/>
  <statistic extent="2"/>
  <visual>
    <headlight ambient="0.4 0.4 0.4" diffuse="0.25 0.25 0.25" specular="0 0 0"/>
    <map znear="0.05" zfar="10"/>
    <quality numslices="12" numstacks="6"/>
  </visual>

  <default>
    <material specular="0"/>
    <geom type="box" friction="0.6" solref="0.025 1" solimp="0.98 0.995 0.001"/>
    <default class="drawn"><geom contype="0" conaffinity="0" mass="0"/></default>
    <default class="solid"><geom group="3" material="gripper" contype="1" conaffinity="0" mass="0"/></default>
  </default>

  <asset>
    <material name="table" rgba="0.8 0.72 0.55 1"/>
    <material name="stand" rgba="0.6 0.5 0.45 1"/>
    <material name="room" rgba="0.3 0.38 0.55 1"/>
    <material name="box" rgba="1 0.15 0.1 1"/>  <!-- The real one is white. Red stands out in a translation. -->
    <material name="arm" rgba="0.9 0.45 0.1 1"/>
    <material name="arm_joint" rgba="0.7 0.72 0.78 1"/>
    <material name="gripper" rgba="0.12 0.12 0.14 1"/>
  </asset>

  <worldbody>
    <light directional="true" dir="0.3 0.35 -1" diffuse="0.45 0.45 0.45" specular="0 0 0" castshadow="false"/>
    <geom name="floor" class="drawn" type="plane" size="8 8 0.1" material="room"/>
    <geom name="table" class="drawn" size="0.38 0.61 0.02" pos="-0.88 0 0.87" material="table"/>
    <!-- The outermost places are on the table's very edge, so what carries the box is a little larger. -->
    <geom name="table_solid" group="3" size="0.45 0.68 0.02" pos="-0.88 0 0.87"/>
    <geom name="stand" class="drawn" size="0.305 0.45625 0.295" pos="0 0 0.295" material="stand"/>

    <!-- The robot never moves. Its sizes are estimates from the photos. -->
    <body name="robot" pos="0 0 0.6" childclass="drawn">
      <geom size="0.075 0.075 0.03" pos="0 0 0.02" material="arm"/>
      <geom type="cylinder" size="0.06" fromto="0 0 0.05 0 0 1.1" material="arm"/>
      <geom type="sphere" size="0.062" pos="-0.015 0 0.31" material="arm_joint"/>
      <geom type="sphere" size="0.062" pos="-0.015 0 0.71" material="arm_joint"/>
      <geom type="cylinder" size="0.062 0.008" pos="0 0 0.11" material="arm_joint"/>
      <geom type="cylinder" size="0.062 0.008" pos="0 0 0.51" material="arm_joint"/>
    </body>

    <!-- No photo shows a hand, so this one is solid but not drawn. It opens wide enough for the box at any yaw. -->
    <body name="hand" gravcomp="1">
      <inertial pos="0 0 0.05" mass="0.6" diaginertia="0.004 0.004 0.004"/>
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <joint name="z" type="slide" axis="0 0 1"/>
      <joint name="yaw" axis="0 0 1" armature="0.02"/>
      <geom class="solid" size="0.03 0.08 0.02" pos="0 0 0.092"/>
      <body name="left_finger" gravcomp="1">
        <inertial pos="0 0 0" mass="0.075" diaginertia="1e-5 1e-5 1e-5"/>
        <joint name="left_finger" type="slide" axis="0 1 0" armature="2" damping="250"/>
        <geom class="solid" size="0.011 0.006 0.038" pos="0 0.006 0.022" friction="0.9"/>
      </body>
      <body name="right_finger" gravcomp="1">
        <inertial pos="0 0 0" mass="0.075" diaginertia="1e-5 1e-5 1e-5"/>
        <joint name="right_finger" type="slide" axis="0 -1 0" armature="2" damping="250"/>
        <geom class="solid" size="0.011 0.006 0.038" pos="0 -0.006 0.022" friction="0.9"/>
      </body>
    </body>

    <body name="box"><freejoint/><geom size="0.04 0.04 0.04" mass="0.05" material="box"/></body>
  </worldbody>

  <equality>
    <joint joint1="right_finger" joint2="left_finger" solref="0.02 1" solimp="0.99 0.99 0.001"/>
  </equality>

  <actuator>
    <position joint="x" kp="1500" kv="67"/>
    <position joint="y" kp="1500" kv="67"/>
    <position joint="z" kp="1500" kv="67"/>
    <position joint="yaw" kp="50" kv="2.2"/>
    <position joint="left_finger" kp="6000" forcerange="-20 20"/>
    <position joint="right_finger" kp="6000" forcerange="-20 20"/>
  </actuator>
</mujoco>
