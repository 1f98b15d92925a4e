<!-- The origin is the centre of the hole's mouth, z up. Meshes are written in millimetres. -->
<mujoco model="gearbox">
  <!-- The arm carries the tool's weight. 15 substeps a step keep an impact under 0.1 mm deep. -->
  <option timestep="0.006666666666666667" gravity="0 0 0" integrator="implicitfast" cone="elliptic">
    <flag multiccd="disable"/>
  </option>
  <statistic extent="0.5"/>
  <visual>
    <headlight ambient="0.4 0.4 0.4" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
    <map znear="0.01" zfar="10"/>
    <quality numslices="24"/>
  </visual>

  <default>
    <mesh scale="0.001 0.001 0.001" inertia="shell"/>
    <material specular="0"/>
    <!-- Stiff, or the rim would act as a chamfer; softer in the first 0.1 mm, or a sliding bolt would chatter. -->
    <geom friction="0.15" solref="0.0134 1" solimp="0.9 0.999 0.0001"/>
    <default class="drawn"><geom contype="0" conaffinity="0" mass="0"/></default>
    <default class="solid"><geom group="3"/></default>
  </default>

  <asset>
    <material name="table" rgba="0.25 0.45 0.3 1"/>
    <material name="case" rgba="0.45 0.65 0.95 1"/>
    <material name="pan" rgba="0.25 0.33 0.55 1"/>
    <material name="bore" rgba="0.03 0.03 0.05 1"/>
    <material name="gear" rgba="0.85 0.4 0.25 1"/>
    <material name="screw" rgba="0.95 0.95 0.95 1"/>
    <material name="shell" rgba="0.7 0.7 0.75 1"/>
    <material name="bolt" rgba="1 0.85 0.15 1"/>
    <material name="finger" rgba="0.55 0.3 0.6 1"/>

    <!-- One 24th of the boss (top and outer wall), and of the hole's wall (a sliver, as a mesh needs volume). -->
    <mesh name="boss" face="0 2 3  0 3 1  2 4 5  2 5 3"
          vertex="5.453 -0.718 0  5.453 0.718 0  11.897 -1.566 0  11.897 1.566 0  11.897 -1.566 -30  11.897 1.566 -30"/>
    <mesh name="bore" face="0 1 3  0 3 2  2 3 4"
          vertex="5.453 -0.718 0  5.453 0.718 0  5.453 -0.718 -13  5.453 0.718 -13  0 0 -13.5"/>
    <!-- A gear tooth that stands on x = 0: top, tip and two flanks. -->
    <mesh name="tooth" face="0 2 3  0 3 1  2 6 7  2 7 3  0 4 6  0 6 2  1 3 7  1 7 5"
          vertex="0 -2.2 0  0 2.2 0  4 -0.8 0  4 0.8 0  0 -2.2 -8  0 2.2 -8  4 -0.8 -8  4 0.8 -8"/>
    <mesh name="hex" builtin="cone" params="6 1" scale="0.005 0.005 0.002" inertia="convex"/>
    <mesh name="bolt_head" builtin="cone" params="6 1" scale="0.009 0.009 0.003" inertia="convex"/>
  </asset>

  <worldbody>
    <light directional="true" dir="0.4 0.5 -1" diffuse="0.4 0.4 0.4" specular="0 0 0" castshadow="false"/>
    <geom name="table" type="plane" size="0.5 0.5 0.1" pos="0 0 -0.03" material="table"/>

    <body name="gearbox">
      <replicate count="24" euler="0 0 15">
        <geom class="drawn" type="mesh" mesh="boss" material="case"/>
        <geom class="drawn" type="mesh" mesh="bore" material="bore"/>
      </replicate>
      <!-- MuJoCo collides convex shapes only, so twelve sharp-edged blocks stand round the hole. -->
      <replicate count="12" euler="0 0 30">
        <geom class="solid" type="box" size="0.00325 0.0032 0.0065" pos="0.00875 0 -0.0065"/>
      </replicate>

      <geom name="left_flange" type="box" size="0.026 0.008 0.014" pos="-0.034 0 -0.016" material="case"/>
      <geom name="right_flange" type="box" size="0.026 0.008 0.014" pos="0.034 0 -0.016" material="case"/>
      <geom name="left_wall" type="box" size="0.004 0.031 0.014" pos="-0.056 0.039 -0.016" material="case"/>
      <geom name="right_wall" type="box" size="0.004 0.031 0.014" pos="0.056 0.039 -0.016" material="case"/>
      <geom name="back_wall" type="box" size="0.06 0.005 0.014" pos="0 0.075 -0.016" material="case"/>
      <geom name="pan" type="box" size="0.052 0.035 0.008" pos="0 0.035 -0.022" material="pan"/>
      <geom name="shell" type="box" size="0.06 0.001 0.02" pos="0 -0.019 -0.01" material="shell"/>

      <geom name="left_screw" type="mesh" mesh="hex" pos="-0.02 0 0" euler="0 0 10" material="screw"/>
      <geom name="right_screw" type="mesh" mesh="hex" pos="0.02 0 0" euler="0 0 35" material="screw"/>

      <frame pos="-0.021 0.035 -0.004">
        <geom name="large_gear" type="cylinder" size="0.019 0.004" pos="0 0 -0.004" material="gear"/>
        <geom class="drawn" type="mesh" mesh="hex" pos="0 0 0.002" material="screw"/>
        <replicate count="20" euler="0 0 18">
          <geom class="drawn" type="mesh" mesh="tooth" pos="0.0186 0 -0.0001" material="gear"/>
        </replicate>
      </frame>
      <frame pos="0.016 0.029 -0.004">
        <geom name="small_gear" type="cylinder" size="0.014 0.004" pos="0 0 -0.004" material="gear"/>
        <geom class="drawn" type="mesh" mesh="hex" pos="0 0 0.002" material="screw"/>
        <replicate count="15" euler="0 0 24">
          <geom class="drawn" type="mesh" mesh="tooth" pos="0.0136 0 -0.0001" material="gear"/>
        </replicate>
      </frame>
    </body>

    <!-- The origin of both bodies is the centre of the bolt's tip. -->
    <body name="hand">
      <inertial pos="0 0 0.05" mass="1" diaginertia="1e-3 1e-3 1e-3"/>
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <joint name="z" type="slide" axis="0 0 1"/>
      <geom class="drawn" type="box" size="0.003 0.004 0.007" pos="-0.008 0 0.04" material="finger"/>
      <geom class="drawn" type="box" size="0.003 0.004 0.007" pos="0.008 0 0.04" material="finger"/>
      <geom class="drawn" type="box" size="0.003 0.004 0.02" pos="-0.014 0 0.06" material="finger"/>
      <geom class="drawn" type="box" size="0.003 0.004 0.02" pos="0.014 0 0.06" material="finger"/>
      <geom class="drawn" type="box" size="0.025 0.012 0.012" pos="0 0 0.092" material="finger"/>
      <body name="peg">
        <geom name="bolt" type="cylinder" size="0.005 0.0275" pos="0 0 0.0275" mass="0.02" material="bolt"/>
        <geom class="drawn" type="mesh" mesh="bolt_head" pos="0 0 0.058" material="bolt"/>
      </body>
    </body>
  </worldbody>

  <!-- The compliant wrist: a critically damped spring on each axis, between the arm's target and the hand. -->
  <actuator>
    <position joint="x" kp="6000" dampratio="1"/>
    <position joint="y" kp="6000" dampratio="1"/>
    <position joint="z" kp="1500" dampratio="1"/>
  </actuator>
  <sensor>
    <contact name="force" body2="peg" data="force" reduce="netforce"/>
  </sensor>
</mujoco>
